AWSTemplateFormatVersion: "2010-09-09"
Description: An EKS cluster with CPU and GPU nodes, EFS and an image registry, for PaddleCloud. See docs/aws.md.

Parameters:
  Zones:
    Type: List<AWS::EC2::AvailabilityZone::Name>
    Description: Two Availability Zones. The GPU nodes and the NAT gateway are in the first.
  AdminCidr:
    Type: String
    AllowedPattern: ^(\d{1,3}\.){3}\d{1,3}/\d{1,2}$
    Description: The public addresses that may reach the Kubernetes API, such as 203.0.113.7/32.
  KubernetesVersion:
    Type: String
    Default: "1.36"
    AllowedPattern: ^1\.\d+$
    Description: A version that EKS has in standard support.
  CpuInstanceType:
    Type: String
    Default: m6i.xlarge
    Description: An x86 instance type for the servers and for jobs without GPUs.
  CpuNodes:
    Type: Number
    Default: 2
    MinValue: 2
    MaxValue: 100
    Description: How many CPU nodes to run.
  GpuInstanceType:
    Type: String
    Default: g5.xlarge
    Description: An x86 instance type with NVIDIA GPUs.
  GpuNodes:
    Type: Number
    Default: 0
    MinValue: 0
    MaxValue: 100
    Description: How many GPU nodes to run. A new account's quota may allow none.
  DiskGiB:
    Type: Number
    Default: 100
    MinValue: 30
    Description: The size of each node's disk, which holds the images.
  ExistingFileSystemId:
    Type: String
    Default: ""
    AllowedPattern: ^(fs-[0-9a-f]{8,40})?$
    Description: The file system that a deleted stack left. Leave it empty to make a new one.

Conditions:
  MakesFileSystem: !Equals [!Ref ExistingFileSystemId, ""]
  HasNoGpuNodes: !Equals [!Ref GpuNodes, "0"]

Resources:
  # The network. Nodes are in private subnets, and only the load balancer and the NAT gateway are public.

  Vpc:
    Type: AWS::EC2::VPC
    Properties:
      CidrBlock: 10.0.0.0/16
      # Nodes need both to find the cluster's private endpoint and the file system by name.
      EnableDnsSupport: true
      EnableDnsHostnames: true
      Tags:
        - {Key: Name, Value: !Ref "AWS::StackName"}

  InternetGateway:
    Type: AWS::EC2::InternetGateway

  InternetGatewayAttachment:
    Type: AWS::EC2::VPCGatewayAttachment
    Properties:
      VpcId: !Ref Vpc
      InternetGatewayId: !Ref InternetGateway

  PublicSubnetA:
    Type: AWS::EC2::Subnet
    Properties:
      VpcId: !Ref Vpc
      AvailabilityZone: !Select [0, !Ref Zones]
      CidrBlock: 10.0.0.0/24
      Tags:
        - {Key: kubernetes.io/role/elb, Value: "1"}
        - {Key: !Sub "kubernetes.io/cluster/${AWS::StackName}", Value: shared}

  PublicSubnetB:
    Type: AWS::EC2::Subnet
    Properties:
      VpcId: !Ref Vpc
      AvailabilityZone: !Select [1, !Ref Zones]
      CidrBlock: 10.0.1.0/24
      Tags:
        - {Key: kubernetes.io/role/elb, Value: "1"}
        - {Key: !Sub "kubernetes.io/cluster/${AWS::StackName}", Value: shared}

  # Each pod takes an address of its subnet, so these two are large.
  PrivateSubnetA:
    Type: AWS::EC2::Subnet
    Properties:
      VpcId: !Ref Vpc
      AvailabilityZone: !Select [0, !Ref Zones]
      CidrBlock: 10.0.64.0/18
      Tags:
        - {Key: kubernetes.io/role/internal-elb, Value: "1"}

  PrivateSubnetB:
    Type: AWS::EC2::Subnet
    Properties:
      VpcId: !Ref Vpc
      AvailabilityZone: !Select [1, !Ref Zones]
      CidrBlock: 10.0.128.0/18
      Tags:
        - {Key: kubernetes.io/role/internal-elb, Value: "1"}

  PublicRouteTable:
    Type: AWS::EC2::RouteTable
    Properties:
      VpcId: !Ref Vpc

  PublicRoute:
    Type: AWS::EC2::Route
    DependsOn: InternetGatewayAttachment
    Properties:
      RouteTableId: !Ref PublicRouteTable
      DestinationCidrBlock: 0.0.0.0/0
      GatewayId: !Ref InternetGateway

  PublicRoutesA:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties:
      RouteTableId: !Ref PublicRouteTable
      SubnetId: !Ref PublicSubnetA

  PublicRoutesB:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties:
      RouteTableId: !Ref PublicRouteTable
      SubnetId: !Ref PublicSubnetB

  NatAddress:
    Type: AWS::EC2::EIP
    DependsOn: InternetGatewayAttachment
    Properties:
      Domain: vpc

  NatGateway:
    Type: AWS::EC2::NatGateway
    DependsOn: [PublicRoute, PublicRoutesA]
    Properties:
      AllocationId: !GetAtt NatAddress.AllocationId
      SubnetId: !Ref PublicSubnetA

  PrivateRouteTable:
    Type: AWS::EC2::RouteTable
    Properties:
      VpcId: !Ref Vpc

  PrivateRoute:
    Type: AWS::EC2::Route
    Properties:
      RouteTableId: !Ref PrivateRouteTable
      DestinationCidrBlock: 0.0.0.0/0
      NatGatewayId: !Ref NatGateway

  PrivateRoutesA:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties:
      RouteTableId: !Ref PrivateRouteTable
      SubnetId: !Ref PrivateSubnetA

  PrivateRoutesB:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties:
      RouteTableId: !Ref PrivateRouteTable
      SubnetId: !Ref PrivateSubnetB

  # ECR serves image layers from S3. Through this endpoint they do not pass the NAT gateway, which bills by the byte.
  S3Endpoint:
    Type: AWS::EC2::VPCEndpoint
    Properties:
      VpcId: !Ref Vpc
      VpcEndpointType: Gateway
      ServiceName: !Sub com.amazonaws.${AWS::Region}.s3
      RouteTableIds: [!Ref PrivateRouteTable]

  # The cluster.

  ClusterRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: eks.amazonaws.com}
            Action: sts:AssumeRole
      # EKS needs this policy to make the proxy's load balancer.
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/AmazonEKSClusterPolicy

  Cluster:
    Type: AWS::EKS::Cluster
    # Nodes need the routes from their first moment to their last.
    DependsOn: [PrivateRoute, PrivateRoutesA, PrivateRoutesB]
    Properties:
      Name: !Ref AWS::StackName
      Version: !Ref KubernetesVersion
      RoleArn: !GetAtt ClusterRole.Arn
      AccessConfig:
        AuthenticationMode: API
        BootstrapClusterCreatorAdminPermissions: true
      # The add-ons below take their place, so no node ever runs a network plugin that ignores NetworkPolicy.
      BootstrapSelfManagedAddons: false
      # EKS upgrades the cluster when its version leaves standard support, and does not bill extended support.
      UpgradePolicy: {SupportType: STANDARD}
      ResourcesVpcConfig:
        SubnetIds: [!Ref PrivateSubnetA, !Ref PrivateSubnetB]
        EndpointPrivateAccess: true
        EndpointPublicAccess: true
        PublicAccessCidrs: [!Ref AdminCidr]

  # A node is not ready without these three add-ons, so they come before the node groups.

  PodIdentityAgent:
    Type: AWS::EKS::Addon
    Properties:
      ClusterName: !Ref Cluster
      AddonName: eks-pod-identity-agent
      ConfigurationValues: '{"tolerations": [{"operator": "Exists"}]}'

  KubeProxy:
    Type: AWS::EKS::Addon
    Properties:
      ClusterName: !Ref Cluster
      AddonName: kube-proxy

  VpcCni:
    Type: AWS::EKS::Addon
    DependsOn: [PodIdentityAgent, KubeProxy]
    Properties:
      ClusterName: !Ref Cluster
      AddonName: vpc-cni
      # Without this, EKS accepts a NetworkPolicy and ignores it.
      ConfigurationValues: '{"enableNetworkPolicy": "true"}'
      PodIdentityAssociations:
        - {ServiceAccount: aws-node, RoleArn: !GetAtt VpcCniRole.Arn}

  VpcCniRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: pods.eks.amazonaws.com}
            Action: [sts:AssumeRole, sts:TagSession]
            Condition:
              StringEquals:
                aws:RequestTag/kubernetes-namespace: kube-system
                aws:RequestTag/kubernetes-service-account: aws-node
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/AmazonEKS_CNI_Policy

  # The nodes.

  NodeRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: ec2.amazonaws.com}
            Action: sts:AssumeRole
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/AmazonEKSWorkerNodePolicy
        - !Sub arn:${AWS::Partition}:iam::aws:policy/AmazonEC2ContainerRegistryPullOnly

  # It names no security group, so EKS gives the nodes the cluster's.
  NodeTemplate:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateData:
        # A pod is one hop further than its node, so the token that instance metadata requires never reaches it.
        MetadataOptions:
          HttpEndpoint: enabled
          HttpTokens: required
          HttpPutResponseHopLimit: 1
        BlockDeviceMappings:
          - DeviceName: /dev/xvda
            Ebs: {VolumeType: gp3, VolumeSize: !Ref DiskGiB, Encrypted: true, DeleteOnTermination: true}

  CpuNodeGroup:
    Type: AWS::EKS::Nodegroup
    DependsOn: VpcCni
    Properties:
      ClusterName: !Ref Cluster
      NodeRole: !GetAtt NodeRole.Arn
      Subnets: [!Ref PrivateSubnetA, !Ref PrivateSubnetB]
      AmiType: AL2023_x86_64_STANDARD
      InstanceTypes: [!Ref CpuInstanceType]
      LaunchTemplate: {Id: !Ref NodeTemplate, Version: !GetAtt NodeTemplate.LatestVersionNumber}
      ScalingConfig: {MinSize: !Ref CpuNodes, DesiredSize: !Ref CpuNodes, MaxSize: !Ref CpuNodes}

  GpuNodeGroup:
    Type: AWS::EKS::Nodegroup
    DependsOn: VpcCni
    Properties:
      ClusterName: !Ref Cluster
      NodeRole: !GetAtt NodeRole.Arn
      # Gradients that cross zones are slower, and are billed.
      Subnets: [!Ref PrivateSubnetA]
      # This image has NVIDIA's driver and container toolkit, but not the device plugin.
      AmiType: AL2023_x86_64_NVIDIA
      InstanceTypes: [!Ref GpuInstanceType]
      LaunchTemplate: {Id: !Ref NodeTemplate, Version: !GetAtt NodeTemplate.LatestVersionNumber}
      ScalingConfig:
        MinSize: !Ref GpuNodes
        DesiredSize: !Ref GpuNodes
        # EKS takes no maximum of 0.
        MaxSize: !If [HasNoGpuNodes, 1, !Ref GpuNodes]
      # The device plugin's chart selects this label, and tolerates this taint.
      Labels: {nvidia.com/gpu.present: "true"}
      Taints:
        - {Key: nvidia.com/gpu, Value: "true", Effect: NO_SCHEDULE}

  # An add-on with a Deployment becomes healthy only once there are nodes.
  CoreDns:
    Type: AWS::EKS::Addon
    DependsOn: CpuNodeGroup
    Properties:
      ClusterName: !Ref Cluster
      AddonName: coredns

  # The shared volume.

  FileSystem:
    Type: AWS::EFS::FileSystem
    Condition: MakesFileSystem
    # It holds every user's files, so it outlives the stack.
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Encrypted: true
      PerformanceMode: generalPurpose
      ThroughputMode: elastic
      FileSystemTags:
        - {Key: Name, Value: !Ref "AWS::StackName"}
      # With no policy, EFS lets in every client that can connect. This one allows nothing, so a client needs a role.
      FileSystemPolicy:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: {AWS: "*"}
            Action:
              - elasticfilesystem:ClientMount
              - elasticfilesystem:ClientWrite
              - elasticfilesystem:ClientRootAccess
            Condition:
              Bool: {"aws:SecureTransport": "false"}

  # One access point serves all tenants, whose volumes are folders below it.
  AccessPoint:
    Type: AWS::EFS::AccessPoint
    Properties:
      FileSystemId: !If [MakesFileSystem, !Ref FileSystem, !Ref ExistingFileSystemId]
      PosixUser: {Uid: "10000", Gid: "10000"}
      RootDirectory:
        Path: /paddle
        CreationInfo: {OwnerUid: "10000", OwnerGid: "10000", Permissions: "0755"}

  MountTargetSecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: NFS from the nodes of the cluster
      VpcId: !Ref Vpc
      SecurityGroupIngress:
        - IpProtocol: tcp
          FromPort: 2049
          ToPort: 2049
          SourceSecurityGroupId: !GetAtt Cluster.ClusterSecurityGroupId

  MountTargetA:
    Type: AWS::EFS::MountTarget
    Properties:
      FileSystemId: !If [MakesFileSystem, !Ref FileSystem, !Ref ExistingFileSystemId]
      SubnetId: !Ref PrivateSubnetA
      SecurityGroups: [!Ref MountTargetSecurityGroup]

  MountTargetB:
    Type: AWS::EFS::MountTarget
    Properties:
      FileSystemId: !If [MakesFileSystem, !Ref FileSystem, !Ref ExistingFileSystemId]
      SubnetId: !Ref PrivateSubnetB
      SecurityGroups: [!Ref MountTargetSecurityGroup]

  # Pods share their node's security group, so it is this role that keeps a pod from mounting the file system itself.
  MountRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: pods.eks.amazonaws.com}
            Action: [sts:AssumeRole, sts:TagSession]
            Condition:
              StringEquals:
                aws:RequestTag/kubernetes-namespace: kube-system
                aws:RequestTag/kubernetes-service-account: efs-csi-node-sa
      Policies:
        - PolicyName: mount-the-access-point
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [elasticfilesystem:ClientMount, elasticfilesystem:ClientWrite]
                Resource: !Sub
                  - arn:${AWS::Partition}:elasticfilesystem:${AWS::Region}:${AWS::AccountId}:file-system/${Id}
                  - Id: !If [MakesFileSystem, !Ref FileSystem, !Ref ExistingFileSystemId]
                Condition:
                  StringEquals: {"elasticfilesystem:AccessPointArn": !GetAtt AccessPoint.Arn}

  # The add-on takes an identity only for its controller, so the nodes' is a resource of its own. The controller
  # gets none, because it calls AWS only to provision volumes dynamically.
  MountIdentity:
    Type: AWS::EKS::PodIdentityAssociation
    Properties:
      ClusterName: !Ref Cluster
      Namespace: kube-system
      ServiceAccount: efs-csi-node-sa
      RoleArn: !GetAtt MountRole.Arn

  EfsCsiDriver:
    Type: AWS::EKS::Addon
    # A pod gets its identity when it is created.
    DependsOn: [MountIdentity, CpuNodeGroup, MountTargetA, MountTargetB]
    Properties:
      ClusterName: !Ref Cluster
      AddonName: aws-efs-csi-driver

  # The servers' image.

  Repository:
    Type: AWS::ECR::Repository
    Properties:
      ImageTagMutability: IMMUTABLE
      # The image can be built again, and a repository that held one would stop the stack's deletion.
      EmptyOnDelete: true

Outputs:
  ClusterName:
    Description: The name for aws eks update-kubeconfig.
    Value: !Ref Cluster
  RepositoryUri:
    Description: Where to push the servers' image.
    Value: !GetAtt Repository.RepositoryUri
  FileSystemId:
    Description: EFS_FILE_SYSTEM_ID in settings.env.
    Value: !If [MakesFileSystem, !Ref FileSystem, !Ref ExistingFileSystemId]
  AccessPointId:
    Description: EFS_ACCESS_POINT_ID in settings.env.
    Value: !Ref AccessPoint
